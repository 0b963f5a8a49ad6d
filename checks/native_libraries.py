"""Reads from Mach-O and PE files whether each would find its libraries and symbols."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import lief

lief.logging.disable()

ANYWHERE = ""
"""In place of a library's name: the loader looks in everything that is loaded."""
OPENMP = re.compile(r"^(lib)?(i|g)?omp[\d.\-_m]|^vcomp\d", re.IGNORECASE)
NEVER_LOADED = re.compile(
    r"numba/np/ufunc/(omp|tbb)pool"  # only for parallel=True, which the engine does not use
    r"|/clang/|/tests?/|/tensorflow_io_gcs_filesystem/"
)
FROM_THE_HOST = re.compile(r"_+Py|_objc_msgSend")  # Python's own, and the system's libobjc
# msvcp140 and its kin are Microsoft's redistributable, which the manual asks for.
WINDOWS = re.compile(
    r"(api-ms-.*|python3\d*|(vcruntime|msvcp)140\w*|msvcrt|ntdll|kernel32|advapi32|user32|gdi32"
    r"|ws2_32|shell32|shlwapi|ole32|oleaut32|dbghelp|bcrypt\w*|crypt32|iphlpapi|psapi|version"
    r"|normaliz|wldap32|userenv|imagehlp|powrprof|wintrust)\.dll"
)
WEAK_REFERENCE, OWN_ORDINALS = 0x40, range(1, 0xFE)


@dataclass
class Binary:
    path: Path
    exports: set[str] = field(default_factory=set)
    needs: dict[str, set[str]] = field(default_factory=dict)
    """The symbols that it takes from each library."""
    search: list[str] = field(default_factory=list)


def read_macho(path: Path, machine: str) -> Binary:
    slices = lief.MachO.parse(path, config=lief.MachO.ParserConfig.quick)
    parsed = next(each for each in slices if each.header.cpu_type.name.lower() == machine)
    libraries = [x for x in parsed.libraries if x.command.name != "ID_DYLIB"]
    binary = Binary(path, search=[rpath.path for rpath in parsed.rpaths])
    binary.needs = {x.name: set() for x in libraries if x.command.name != "LOAD_WEAK_DYLIB"}
    for symbol in parsed.symbols:
        kind, description = symbol.raw_type, symbol.description
        if kind == 0x01 and not description & WEAK_REFERENCE:  # external and undefined
            ordinal = description >> 8
            name = libraries[ordinal - 1].name if ordinal in OWN_ORDINALS else ANYWHERE
            binary.needs.setdefault(name, set()).add(symbol.name)
        elif kind in (0x0F, 0x03, 0x0B):  # external and defined
            binary.exports.add(symbol.name)
    return binary


def read_pe(path: Path) -> Binary:
    parsed = lief.PE.parse(path)
    exports = {entry.name for entry in parsed.get_export().entries} if parsed.has_exports else set()
    needs = {x.name.lower(): {e.name for e in x.entries if e.name} for x in parsed.imports}
    return Binary(path, exports, needs)


def read_all(folder: Path, machine: str) -> list[Binary]:
    suffixes = (".pyd", ".dll") if machine == "AMD64" else (".so", ".dylib")
    paths = (p for p in folder.rglob("*") if p.suffix in suffixes and p.is_file())
    used = (p for p in paths if not NEVER_LOADED.search(p.as_posix()))
    return [read_pe(p) if machine == "AMD64" else read_macho(p, machine) for p in used]


def problems(binaries: list[Binary]) -> Iterator[str]:
    runtimes = set()
    for binary in binaries:
        for name, symbols in binary.needs.items():
            if name.startswith(("/usr/lib/", "/System/")) or WINDOWS.fullmatch(name):
                continue
            sources = binaries if name == ANYWHERE else _libraries(name, binary, binaries)
            if OPENMP.match(Path(name).name):
                runtimes.add(str(sources[0].path) if sources else name)
            if not sources:
                yield f"{binary.path} does not find {name}"
            elif missing := sorted(
                symbol
                for symbol in symbols
                if not FROM_THE_HOST.match(symbol) and not any(symbol in x.exports for x in sources)
            ):
                yield f"{binary.path} lacks {len(missing)} symbols, such as {missing[0]}"
    if len(runtimes) > 1:
        yield f"There are several OpenMP runtimes: {sorted(runtimes)}"


def _libraries(name: str, user: Binary, binaries: list[Binary]) -> list[Binary]:
    """At the path that it names. One found by name alone must have been loaded by another."""
    places = [name.replace("@rpath", each) for each in user.search] or [name]
    paths = {os.path.normpath(p.replace("@loader_path", str(user.path.parent))) for p in places}
    if found := [binary for binary in binaries if str(binary.path) in paths]:
        return found
    by_name = name.startswith("@rpath") or name.endswith((".dll", ".pyd"))
    return [x for x in binaries if by_name and x.path.name.lower() == Path(name).name.lower()]
