"""Generating C source that knows where the running Python and its packages are."""

import site
import sys
import sysconfig
import warnings
from pathlib import Path

import jinja2

from hal import HalWarning


def embedding_source(template: str, module: str, remedy: str, **values: object) -> str:
    """A library whose table `module.connect` fills. `remedy` says how to build it afresh."""
    bootstrap = render(
        "native/templates/bootstrap.py",
        version=sys.version_info[:2],
        site_folders=ascii(site.getsitepackages()),
        package_root=ascii(str(Path(__file__).parents[3])),
        module=module,
        remedy=remedy,
    )
    return render(
        template,
        libpython=str(_find_libpython() or ""),
        executable=sys.executable,
        bootstrap=ascii(bootstrap),
        remedy=remedy,
        **values,
    )


def render(template: str, **values: object) -> str:
    """`template` is a path inside `nnhal/hosts`, without `.jinja`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nnhal", "hosts"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["c_string"] = _c_string
    return environment.get_template(f"{template}.jinja").render(**values)


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape")) + '"'


def _find_libpython() -> Path | None:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    # A Python that was moved after it was built still reports its first LIBDIR.
    for folder in (sysconfig.get_config_var("LIBDIR") or "", Path(sys.base_prefix, "lib")):
        if Path(folder, name).is_file():
            return Path(folder, name)
    warnings.warn(
        f"this Python has no shared {name}, so the library will work inside Python only. For C "
        "programs, install it (`apt install libpython3-dev`), or use a Python that was configured "
        "with --enable-shared",
        HalWarning,
        stacklevel=2,
    )
    return None
