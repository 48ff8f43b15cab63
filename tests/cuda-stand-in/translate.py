"""Translates the PTX on standard input to C, and compiles that to the library that its argument names."""

import os
import re
import subprocess
import sys
from pathlib import Path

from instructions import Scope, bits, translate

VARIABLE = re.compile(
    r"(\.extern )?\.(global|const|shared|local|param) (?:\.align \d+ )?\.(\w+)(?: \.ptr.*?)? ([\w$]+)"
    r"(?:\[(\d*)\])?(?: = \{?(.*?)\}?)?$"
)


def planted(ptx: str) -> str:
    """With the fault that the test asks for in the kernel `attend`."""
    faults = {
        "index": (r"(ld\.global\.v2\.u32\s+\{.*?\}, \[%rd\d+)\]", r"\1+8]"),
        "barrier": (r"bar\.sync\s+0;", ""),
    }
    before, entry, after = ptx.partition(".entry attend(")
    if fault := faults.get(os.environ.get("STAND_IN_FAULT", "")):
        after = re.sub(fault[0], fault[1], after, count=1)
    return before + entry + after


def statements(text: str) -> list[str]:
    """Instructions, declarations, labels, and the braces of nested scopes."""
    pattern = r"\s*([{}]|[\w$]+:(?!:)|[^;]+;)"
    return [" ".join(found.rstrip(";").split()) for found in re.findall(pattern, text)]


class Module:
    def __init__(self) -> None:
        self.data = bytearray(1)
        self.names: dict[str, str] = {}
        self.kernels: list[str] = []
        self.code: list[str] = []

    def declare(self, text: str, names: dict[str, str], used: dict[str, int]) -> None:
        """Gives a variable its address, as C."""
        found = VARIABLE.search(text)
        if not found:
            raise ValueError(f"cannot read `{text}`")
        is_dynamic, space, kind, name, count, values = found.groups()
        size = bits(kind) // 8
        if is_dynamic:
            names[name] = "DYNAMIC"
        elif space in ("shared", "local"):
            names[name] = f"{used[space]}" + (" + (u64)t->local" if space == "local" else "")
            used[space] += -(-size * int(count or 1) // 16) * 16
        else:
            self.data += bytes(-len(self.data) % 16)
            names[name] = f"(u64)data + {len(self.data)}"
            numbers = [int(re.sub("^0[fd]", "0x", x), 0) for x in (values or "0").split(", ")]
            numbers += [0] * (int(count or 1) - len(numbers))
            self.data += b"".join((x % 256**size).to_bytes(size, "little") for x in numbers)

    def add(self, name: str, parameters: str, body: str, used: dict[str, int]) -> None:
        scope, sizes, lines = Scope(dict(self.names)), list[int](), []
        for found in filter(None, (VARIABLE.search(x.strip()) for x in parameters.split(","))):
            scope.addresses[found[4]] = f"(u64)block.parameters[{len(sizes)}]"
            sizes.append(bits(found[3]) // 8 * int(found[5] or 1))
        for statement in statements(body):
            if statement.startswith((".shared", ".local")):
                self.declare(statement, scope.addresses, used)
            elif statement.endswith(":"):
                lines.append(f"{statement};")
            elif statement[0] not in ".{}":
                lines.append(translate(statement, scope))
        resumptions = "".join(f"case {i}: goto resume{i};" for i in range(1, scope.waits + 1))
        self.code.append(
            f"static void run{len(self.kernels)}(register Thread* t) {{\n"
            f"register Register* r = t->registers; enum {{ DYNAMIC = {used['shared']} }};\n"
            f"switch (t->resume) {{ {resumptions} }}\n"
            + "\n".join(lines)
            + "\nt->state = EXITED; }"
        )
        self.kernels.append(
            f'{{"{name}", run{len(self.kernels)}, {len(scope.registers)}, {used["local"]}, '
            f"{used['shared']}, {len(sizes)}, {{{', '.join(map(str, sizes))}}}, data, sizeof data}}"
        )


def to_c(ptx: str) -> str:
    module, used = Module(), {"shared": 0, "local": 0}
    ptx = re.sub(r"//.*", "", ptx)
    entry = re.compile(
        r"^\.visible \.entry (\w+)\((.*?)\)[^{]*^\{(.*?)^\}\s*(?=^\.|\Z)", re.MULTILINE | re.DOTALL
    )
    for variable in re.findall(
        r"^(?:\.extern )?\.(?:global|const|shared) [^;]*", ptx, re.MULTILINE
    ):
        module.declare(variable, module.names, used)
    for name, parameters, body in entry.findall(ptx):
        module.add(name, parameters, body, dict(used))
    data = f"static _Alignas(16) u8 data[] = {{{', '.join(map(str, module.data))}}};"
    table = f"const Kernel kernels[] = {{{', '.join(module.kernels)}, {{0}}}};"
    return "\n".join(['#include "machine.h"', data, *module.code, table])


def main() -> None:
    library = Path(sys.argv[1])
    draft, libraries = library.with_suffix(f".{os.getpid()}"), library.parent.parent / "lib"
    # Optimising would take longer than most kernels run.
    options = ["-O0", "-w", "-fwrapv", "-shared", "-fPIC", f"-I{Path(__file__).parent}"]
    command = ["cc", *options, "-xc", "-", "-o", str(draft), f"-L{libraries}", "-lcuda", "-lm"]
    subprocess.run(command, input=to_c(planted(sys.stdin.read())), text=True, check=True)
    draft.rename(library)


if __name__ == "__main__":
    main()
