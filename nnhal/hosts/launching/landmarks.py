"""Where, among all the calls on a device, each model of an application makes its first."""

from drivers.simulated.spec import Call


class Landmarks:
    def __init__(self) -> None:
        self.numbers: dict[Call, list[int]] = {call: [] for call in Call}
        """Counted from 1 among the calls of their kind, as a fault's `nth` is."""
        self._made = dict.fromkeys(Call, 0)
        self._is_new_model = True

    def note_calls(self, name: str, count: int) -> None:
        """Each question about support is of another model, which the next preparation is for."""
        call = Call(name)
        first, self._made[call] = self._made[call] + 1, self._made[call] + count
        if call is Call.SUPPORTS:
            self.numbers[call] += range(first, first + count)
        elif self._is_new_model:
            self.numbers[call].append(first)
        self._is_new_model = call is Call.SUPPORTS

    def note_first_execution(self) -> None:
        self.numbers[Call.EXECUTE].append(self._made[Call.EXECUTE] + 1)

    def note_step(self) -> None:
        self._made[Call.EXECUTE] += 1
