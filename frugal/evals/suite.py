"""Runs cases under one setting or two, each run in its own copy of the shop."""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import aclosing, closing
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, get_args

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import ValidationError

from frugal import project
from frugal.errors import FrugalError, first_fault
from frugal.evals import scratch
from frugal.evals.cases import Case, read_toml
from frugal.evals.play import Outcome, Play
from frugal.evals.runner import Runner, rates_of
from frugal.models.roles import resolve
from frugal.settings import Layer, Settings, load_settings
from frugal.storage.database import Database
from frugal.turn.local import Agent

NO_SAVINGS = "no-savings"
LIKELY_TOKENS = 500, 100  # of a call's messages beside the prompt, and of its reply

Results = dict[str, list[list[Outcome]]]  # by the case's name: for each setting, its runs


def run_case(case: Case, settings: Settings | None = None, cap: float = 1) -> Outcome:
    """For a test: `assert not run_case(case).failures`."""
    runner = Runner(cap)
    [runs] = asyncio.run(Suite([settings or load_settings()], runner).run([case]))[case.name]
    return runs[0] if runs else Outcome([f"not finished: {runner.stopped}"])


def changed(settings: Settings, against: str) -> Settings:
    """With the keys of a TOML file laid over them, or with every saving off."""
    file = Path(against)
    changes = {"without": get_args(Layer)} if against == NO_SAVINGS else read_toml(file)
    try:
        own = Settings.model_validate(changes)
        merged = _merged(settings.model_dump(exclude_unset=True), changes)
        for name in own.domains:
            if prompt := own.domain(name).prompt:
                merged["domains"][name]["prompt"] = file.absolute().parent / prompt
        result = Settings.model_validate(merged)
    except ValidationError as error:
        raise FrugalError(f"{file}: {first_fault(error)}.") from None
    for name, role in own.models.roles.items():
        if role.model and (used := resolve(result.models)[name].endpoints[0].model) != role.model:
            raise FrugalError(
                f"{file} gives the {name} role {role.model}, but the environment overrides it with "
                f"{used}. Move that FRUGAL_*_MODEL variable into frugal.toml."
            )
    return result


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


class Suite:
    """The first setting also says where the real data is, and which model judges."""

    def __init__(self, settings: Sequence[Settings], runner: Runner) -> None:
        self.settings, self.runner = settings, runner
        self._copies: dict[tuple[str, str, bool], Path] = {}

    async def run(self, cases: Sequence[Case], repeat: int = 1) -> Results:
        results: Results = {case.name: [[] for _ in self.settings] for case in cases}
        with (
            TemporaryDirectory(prefix="frugal-eval-") as self._folder,
            closing(Database(self.settings[0].database)) as self._real,
        ):

            async def job(case: Case) -> None:
                # Kept only once every setting has run, so that a stop leaves them comparable.
                outcomes = [await self._play(case, each) for each in self.settings]
                for runs, outcome in zip(results[case.name], outcomes, strict=True):
                    runs.append(outcome)

            project.load("graphs.agent")  # its nodes may declare tables, which are copied too
            await self._real.run(lambda _: None)  # nothing is spent that could not be entered
            plans = [await self._plan(cases, each) for each in self.settings]
            jobs = [(case.name, partial(job, case)) for _ in range(repeat) for case in cases]
            likely_usd, is_stand_in = sum(usd for usd, _ in plans), all(s for _, s in plans)
            await self.runner.run(jobs, likely_usd * repeat, is_stand_in)
        return results

    async def _plan(self, cases: Sequence[Case], settings: Settings) -> tuple[float, bool]:
        """Copy the data and find mistakes, before anything is paid. Gives the likely cost, at one
        model call a message, and whether the stand-in answers."""
        usd, is_stand_in = 0.0, False
        for source in dict.fromkeys(map(_source, cases)):
            domain, shop, fresh = source
            home = self._copies.get(source) or Path(self._folder, str(len(self._copies)))
            async with aclosing(scratch.GuardedKit(self._in(home, settings), domain, {})) as kit:
                rates, is_stand_in = rates_of(kit.models), kit.models.is_stand_in
                if not (fresh or source in self._copies):
                    scratch.copy_shop(self._real, kit.db, shop)
                self._copies[source] = home
                await kit.prepare_run(shop)
                asked, written = LIKELY_TOKENS
                asked += kit.prompt_tokens(shop)
                tiers = ["strong"] if "routing" in settings.without else ["cheap", "strong"]
                call_usd = fmean(rates[tier].usd(asked, 0, written) for tier in tiers)
                for case in (each for each in cases if _source(each) == source):
                    _require_tools(case, kit)
                    usd += call_usd * sum(bool(t.say) + bool(t.judge) for t in case.turn)
        return usd, is_stand_in

    async def _play(self, case: Case, settings: Settings) -> Outcome:
        with TemporaryDirectory(dir=self._folder) as folder:
            home = shutil.copytree(self._copies[_source(case)], Path(folder, "home"))
            kit = scratch.GuardedKit(self._in(home, settings), case.domain, case.results)
            async with aclosing(kit), AsyncSqliteSaver.from_conn_string(":memory:") as saver:
                await kit.prepare_run(case.shop)
                judge = self._in(home, self.settings[0])
                try:
                    return await Play(case, kit, Agent(kit, saver), judge).run()
                finally:
                    self.runner.spent += scratch.copy_spending(kit.db, self._real, judge, case.name)

    def _in(self, home: Path, settings: Settings) -> Settings:
        """On a scratch database, and with no thread drawn by lot to go without a saving."""
        learning = settings.learning.model_copy(update={"leave_alone": 0})
        changes = {"home": home, "database_url": "", "control_group": 0, "learning": learning}
        return self.runner.capped(settings).model_copy(update=changes)


def _source(case: Case) -> tuple[str, str, bool]:
    return case.domain, case.shop, case.fresh


def _require_tools(case: Case, kit: scratch.GuardedKit) -> None:
    """A misspelt name under `no_calls` would pass for ever."""
    place, known = f"Case {case.name!r}", ", ".join(kit.tools)
    if unknown := sorted(case.tools_named - set(kit.tools)):
        raise FrugalError(f"{place}: there is no tool {unknown[0]!r}. There are: {known}.")
    for read in (read for turn in case.turn for read in turn.data):
        if not kit.tools[read.tool].read_only:
            raise FrugalError(f"{place}: `data` needs a read-only tool, not {read.tool}.")
