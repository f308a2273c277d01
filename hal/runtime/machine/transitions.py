"""Every transition of the machine.

A branch's state is the command that it waits for its host to carry out. The host answers with one
of the calls below, the machine judges what that means, and these tables say what follows.

    command        the host                                   and answers
    check          looks at the step's device                 found
    prepare ahead  prepares the step, and no request waits    prepared, failed
    wait           lets `delay_ns` pass                       waited
    queue          waits until the device is free             granted, failed, dropped
    prepare        prepares the step, and the request waits   prepared, failed
    run            executes the step                          succeeded, failed, dropped
    done           takes the result

A step is "clear", and needs no `check`, if a host that keeps the devices' states up to date has it
prepared on a device that is available.
"""

from collections.abc import Mapping
from typing import Literal

State = Literal["check", "prepare ahead", "wait", "queue", "prepare", "run", "done", "next"]
"""`next` is no command: the machine leaves it at once, or else the branch has ended."""

Transitions = Mapping[State, Mapping[str, State]]

# After a lasting error the request first puts the step's stand-ins ahead, or gives up. Only a
# scheduler's trial of another device is "ruled out".
_ERRORS: Mapping[str, State] = {"passing error": "wait", "lasting error": "next"}

REQUEST: Transitions = {
    "next": {"step": "check", "step clear": "queue", "nothing left": "done"},
    "check": {"usable": "queue", "model lost": "prepare ahead", "ruled out": "done", **_ERRORS},
    "prepare ahead": {"prepared": "check", "ruled out": "done", **_ERRORS},
    "wait": {"waited": "queue", "restarted": "check"},
    "queue": {"has model": "run", "lacks model": "prepare", "dropped": "next", **_ERRORS},
    "prepare": {"prepared": "run", **_ERRORS},
    "run": {"succeeded": "next", "dropped": "next", **_ERRORS},
}

COMPILATION: Transitions = {
    "check": {"lacks model": "prepare ahead", "has model": "done", "down": "done"},
    "prepare ahead": {"prepared": "done", "driver died": "prepare ahead", "error": "done"},
}
