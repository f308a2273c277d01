"""Makes the names of providers in an application's `onnxruntime` stand for nnhal's plug-in."""

import ctypes
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

ALIAS_PREFIX = "nnhal."
"""`providers=[...]` ignores a plug-in under a built-in's name. See provider.c."""

Replacement = tuple[object, str, Callable[..., Any]]

_registered: set[str] = set()
_registering = threading.Lock()


class Redirection:
    """Each method stands for the one of that name in `onnxruntime`, which it is given first."""

    def __init__(self, onnxruntime: Any, library: str, names: Sequence[str]) -> None:
        self._version = onnxruntime.__version__
        self._register = getattr(onnxruntime, "register_execution_provider_library", None)
        self._list_devices = getattr(onnxruntime, "get_ep_devices", list)
        self._library = library
        self._names = names
        self._owners = {
            onnxruntime: (
                "get_available_providers",
                "get_ep_devices",
                "register_execution_provider_library",
                "unregister_execution_provider_library",
            ),
            onnxruntime.InferenceSession: ("set_providers",),
            onnxruntime.SessionOptions: ("add_provider", "set_provider_selection_policy"),
        }
        self._session_type = onnxruntime.InferenceSession

    def replacements(self) -> Iterator[Replacement]:
        """The attributes to set."""
        yield _wrapped(self._session_type, "__init__", self.set_providers)
        for owner, names in self._owners.items():
            for name in filter(functools.partial(hasattr, owner), names):
                yield _wrapped(owner, name, getattr(self, name))

    def get_available_providers(self, original: Callable[[], list[str]]) -> list[str]:
        others = [name for name in original() if name.removeprefix(ALIAS_PREFIX) not in self._names]
        return [*filter(self._is_present, self._names), *others]

    def get_ep_devices(self, original: Callable[[], list[Any]]) -> list[Any]:
        absent = [name for name in self._names if not self._offer(name, name)]
        devices = (device for device in original() if device.ep_name not in absent)
        return [device for device in devices if not device.ep_name.startswith(ALIAS_PREFIX)]

    def register_execution_provider_library(
        self, original: Callable[..., None], name: str, *rest: Any
    ) -> None:
        """The vendor's own library, which this machine may lack, is not loaded."""
        if name in self._names:
            self._offer(name, name)
        else:
            original(name, *rest)

    def unregister_execution_provider_library(
        self, original: Callable[..., None], name: str
    ) -> None:
        if name not in self._names:
            original(name)

    def set_providers(
        self, original: Callable[..., None], *arguments: Any, **keywords: Any
    ) -> None:
        call = inspect.signature(original).bind(*arguments, **keywords)
        providers = call.arguments.get("providers")
        if isinstance(providers, list | tuple):
            call.arguments["providers"] = [self._renamed(provider) for provider in providers]
        original(*call.args, **call.kwargs)

    def add_provider(
        self, original: Callable[..., None], options: Any, name: str, *rest: Any
    ) -> None:
        if name in self._names and self._offer(name, name):
            devices = [device for device in self._list_devices() if device.ep_name == name]
            options.add_provider_for_devices(devices, *rest)
        else:
            original(options, name, *rest)

    def set_provider_selection_policy(self, original: Callable[..., None], *arguments: Any) -> None:
        for name in self._names:
            self._offer(name, name)
        original(*arguments)

    def _renamed(self, provider: Any) -> Any:
        """An entry of `providers` is a name, or a name and options."""
        if isinstance(provider, tuple) and provider:
            return (self._renamed(provider[0]), *provider[1:])
        is_ours = provider in self._names and self._offer(provider, ALIAS_PREFIX + provider)
        return ALIAS_PREFIX + provider if is_ours else provider

    def _offer(self, name: str, registered_name: str) -> bool:
        """Register the plug-in if its device is present, and say whether it is."""
        if not self._is_present(name):
            return False
        with _registering:
            if registered_name not in _registered and self._register:
                self._register(registered_name, self._library)
                _registered.add(registered_name)
        return True

    def _is_present(self, name: str) -> bool:
        message = ctypes.create_string_buffer(2048)
        room = ctypes.c_size_t(len(message))
        find = _library_at(self._library).nnhal_find_provider
        answer: int = find(name.encode(), self._version.encode(), message, room)
        if answer < 0:
            raise RuntimeError(message.value.decode(errors="replace"))
        return answer > 0


_library_at = functools.cache(ctypes.CDLL)


def _wrapped(owner: object, name: str, method: Callable[..., Any]) -> Replacement:
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        return method(original, *arguments, **keywords)

    return owner, name, replacement
