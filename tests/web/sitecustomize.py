"""Python loads this into the tests' `langgraph dev`, which would leave each run in its queue for
up to half a second."""

import asyncio
import sys

sleep = asyncio.sleep


def shorter_sleep(delay, result=None):
    is_the_queue = sys._getframe(1).f_code.co_qualname == "Runs.next"
    return sleep(min(delay, 0.03) if is_the_queue else delay, result)


asyncio.sleep = shorter_sleep
