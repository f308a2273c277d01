"""A scheduler of your own: keep to the planned device while that meets the deadline.

nnhal simulate concurrent --set scheduler=examples/deadline_scheduler.py:MeetDeadlines
"""

from collections.abc import Mapping

from sim import Decision, DeviceView, Dispatch, Drop, ReadyStep, Wait

TOO_HOT_C = 70
COOLING_NS = 5_000_000


class MeetDeadlines:
    def decide(self, step: ReadyStep, now_ns: int, devices: Mapping[str, DeviceView]) -> Decision:
        if step.deadline_ns is None:
            return Dispatch(step.planned)

        slack_ns = {
            name: step.deadline_ns - now_ns - devices[name].wait_ns - run_ns / devices[name].speed
            for name, run_ns in step.estimates_ns.items()
        }
        if slack_ns[step.planned] >= 0:
            is_hot = (devices[step.planned].temperature_c or 0) > TOO_HOT_C
            can_wait = slack_ns[step.planned] > COOLING_NS
            return Wait(COOLING_NS) if is_hot and can_wait else Dispatch(step.planned)

        best = max(slack_ns, key=lambda name: slack_ns[name])
        # A request that is bound to be late would only make others late too.
        return Dispatch(best) if slack_ns[best] >= 0 else Drop()
