"""Runs cases under one setting or several, each run in its own copy of the shop."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing, closing
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import get_args

from frugal import project
from frugal.errors import FrugalError
from frugal.evals import scratch
from frugal.evals.cases import Case
from frugal.evals.play import Outcome, Play
from frugal.evals.runner import Runner, rates_of
from frugal.locales import overlaid, read_toml
from frugal.models.endpoints import resolve
from frugal.settings import SAMPLE_SHOP, Layer, Settings, load_settings
from frugal.storage.database import Database

OWN, NO_SAVINGS, ROUTING_ALONE = "your settings", "no-savings", "routing alone"
LIKELY_TOKENS = 500, 100  # of a call's messages beside the prompt, and of its reply

Results = dict[str, dict[str, list[Outcome]]]  # by the case's name, and then by the setting's


def run_case(case: Case, settings: Settings | None = None, cap: float = 1) -> Outcome:
    """For a test: `assert not run_case(case).failures`."""
    runner = Runner(cap)
    results = asyncio.run(Suite({OWN: settings or load_settings()}, runner).run([case]))
    return next(iter(results[case.name][OWN]), Outcome([f"not finished: {runner.stopped}"]))


def compared(settings: Settings, against: str | None) -> dict[str, Settings]:
    """By name, the settings to run. Turning every saving off also changes the model, so routing
    is run alone as well, to show what the others save."""
    if against != NO_SAVINGS:
        return {OWN: settings} | ({against: _changed(settings, Path(against))} if against else {})
    layers = frozenset(get_args(Layer))
    off = {NO_SAVINGS: layers, ROUTING_ALONE: layers - {"routing"} | settings.without}
    return {OWN: settings} | {k: settings.model_copy(update={"without": v}) for k, v in off.items()}


def _changed(settings: Settings, file: Path) -> Settings:
    """With the keys of a TOML file laid over them."""
    own = read_toml(file, Settings)
    merged = overlaid(*(each.model_dump(exclude_unset=True) for each in (settings, own)))
    for name in own.domains:
        if prompt := own.domain(name).prompt:
            merged["domains"][name]["prompt"] = file.absolute().parent / prompt
    result = Settings.model_validate(merged)
    for name, role in own.models.roles.items():
        if role.model and (used := resolve(result.models)[name].endpoints[0].model) != role.model:
            raise FrugalError(
                f"{file} gives the {name} role {role.model}, but the environment overrides it with "
                f"{used}. Move that FRUGAL_*_MODEL variable into frugal.toml."
            )
    return result


class Suite:
    """The user's own setting also says where the real data is, and which model judges."""

    def __init__(self, settings: Mapping[str, Settings], runner: Runner) -> None:
        self.settings, self.runner = settings, runner

    async def run(self, cases: Sequence[Case], repeat: int = 1) -> Results:
        results: Results = {case.name: {name: [] for name in self.settings} for case in cases}

        async def job(case: Case) -> None:
            # Kept only once every setting has run, so that a stop leaves them comparable.
            data = copies[_source(case)]
            outcomes = [await self._play(case, each, data) for each in self.settings.values()]
            for runs, outcome in zip(results[case.name].values(), outcomes, strict=True):
                runs.append(outcome)

        project.load("graphs.agent")  # its nodes may declare tables, which are copied too
        with (
            TemporaryDirectory(prefix="frugal-eval-") as folder,
            closing(Database(self.settings[OWN].database)) as self._real,
        ):
            await self._real.run(lambda _: None)  # nothing is spent that could not be entered
            copies = {_source(case): Path(folder, str(at)) for at, case in enumerate(cases)}
            plans = [
                await self._plan([case for case in cases if _source(case) == source], each, data)
                for source, data in copies.items()
                for each in self.settings.values()
            ]
            jobs = [(case.name, partial(job, case)) for _ in range(repeat) for case in cases]
            likely_usd, is_stand_in = sum(usd for usd, _ in plans), all(s for _, s in plans)
            await self.runner.run(jobs, likely_usd * repeat, is_stand_in)
        return results

    async def _plan(self, cases: list[Case], settings: Settings, data: Path) -> tuple[float, bool]:
        """Copy the data that these cases share and find mistakes, before anything is paid. Gives
        the likely cost, at one model call a message, and whether the stand-in answers."""
        (domain, shop, fresh), is_first = _source(cases[0]), not data.exists()
        trial = scratch.at_home(self.runner.capped(settings, shop), data)
        async with aclosing(scratch.GuardedKit(trial, domain, {})) as kit:
            rates = rates_of(kit.models)
            is_known = not is_first or (not fresh and scratch.copy_shop(self._real, kit.db, shop))
            if not (is_known or shop in (SAMPLE_SHOP, *settings.shops)):
                raise FrugalError(
                    f"Case {cases[0].name!r}: the shop {shop!r} has no data, and no table under "
                    "[shops] in the settings. Check its name."
                )
            await kit.prepare_run(shop)
            for case in cases:
                case.check_names(kit.tools)
            asked, written = LIKELY_TOKENS
            asked += kit.prompt_tokens(shop)
            tiers = ["strong"] if "routing" in settings.without else ["cheap", "strong"]
            calls = sum(bool(turn.say) + bool(turn.judge) for case in cases for turn in case.turn)
            usd = calls * fmean(rates[tier].usd(asked, 0, written) for tier in tiers)
            return usd, kit.models.is_stand_in

    async def _play(self, case: Case, settings: Settings, data: Path) -> Outcome:
        own, guarded = self.settings[OWN], partial(scratch.GuardedKit, results=case.results)
        trial, judge = (self.runner.capped(each, case.shop) for each in (settings, own))
        async with scratch.scratch_agent(trial, case.domain, case.shop, data, guarded) as agent:
            try:
                return await Play(case, agent, judge).run()
            finally:
                self.runner.spent += scratch.copy_spending(agent.kit.db, self._real, own, case.name)


def _source(case: Case) -> tuple[str, str, bool]:
    return case.domain, case.shop, case.fresh
