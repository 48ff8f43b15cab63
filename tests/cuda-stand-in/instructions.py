"""One PTX instruction as one C statement. An instruction that is not known here is an error."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

TYPE = re.compile(r"pred|[busf](8|16|32|64)|b?f16(x2)?|bf16")
HALVES = ("bf16", "f16")

# In a formula, {0} is the first source, T is the C type, BITS is its width and WIDE has twice that.
FORMULAS = {
    "mov": "{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "mul.hi": "(WIDE){0} * {1} >> BITS",
    "mul.wide": "(WIDE){0} * {1}",
    "mad": "{0} * {1} + {2}",
    "mad.wide": "(WIDE){0} * {1} + {2}",
    "div": "{1} ? {0} / {1} : -1",
    "rem": "{1} ? {0} % {1} : {0}",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "not.pred": "!{0}",
    "shl": "{1} < BITS ? {0} << {1} : 0",
    "shr": "{1} < BITS ? {0} >> {1} : -({0} < 0)",
    "shf.l": "((u64){1} << 32 | {0}) << ({2} & 31) >> 32",
    "shf.r": "((u64){1} << 32 | {0}) >> ({2} & 31)",
    "bfe": "(T)({0} << (BITS - {1} - {2})) >> (BITS - {2})",
    "bfi": "({{ T mask = (((WIDE)1 << {3}) - 1) << {2}; {1} & ~mask | {0} << {2} & mask; }})",
    "selp": "{2} ? {0} : {1}",
    "popc": "__builtin_popcountll({0})",
    "clz": "{0} ? __builtin_clzll({0}) - (64 - BITS) : BITS",
    "prmt": "({{ u32 all = 0; for (int i = 0; i < 4; i++) {{ u32 pick = {2} >> 4 * i; "
    "s8 byte = ((u64){1} << 32 | {0}) >> 8 * (pick & 7); "
    "all |= (u32)(u8)(pick & 8 ? byte >> 7 : byte) << 8 * i; }} all; }})",
}
FLOAT_FORMULAS = {
    "div": "{0} / {1}",
    "fma": "(f64){0} * {1} + {2}",
    "fma.rm": "({{ f64 exact = (f64){0} * {1} + {2}; T near = exact; "
    "near > exact ? nextafterf(near, -INFINITY) : near; }})",
    "abs": "fabs({0})",
    "min": "fmin({0}, {1})",
    "max": "fmax({0}, {1})",
    "max.NaN": "isnan({0}) || isnan({1}) ? NAN : fmax({0}, {1})",
    "min.NaN": "isnan({0}) || isnan({1}) ? NAN : fmin({0}, {1})",
    "copysign": "copysign({1}, {0})",
    "rcp": "1 / {0}",
    "sqrt": "sqrt({0})",
    "rsqrt": "1 / sqrt({0})",
    "ex2": "exp2({0})",
    "lg2": "log2({0})",
    "tanh": "tanh({0})",
}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def bits(kind: str) -> int:
    return 8 if kind == "pred" else 32 if kind.endswith("x2") else int(re.sub(r"\D", "", kind))


def c_type(kind: str) -> str:
    """Of a register that holds this PTX type."""
    return kind if kind in ("f32", "f64") or kind[0] == "s" else f"u{bits(kind)}"


@dataclass
class Scope:
    """What a kernel's instructions share."""

    addresses: dict[str, str]
    registers: dict[str, int] = field(default_factory=dict)
    waits: int = 0

    def register(self, name: str) -> str:
        return f"r[{self.registers.setdefault(name, len(self.registers))}]"

    def get(self, operand: str, kind: str) -> str:
        """An operand's value. That of a half type is an f32."""
        if operand[0] == "!":
            return f"!{self.get(operand[1:], kind)}"
        if found := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            return f"{'t->' if found[1] == 'tid' else 'block.'}{found[1]}[{'xyz'.index(found[2])}]"
        if operand in (known := {"%laneid": "t->number % 32", "WARP_SZ": "32"} | self.addresses):
            return f"(({c_type(kind)})({known[operand]}))"
        if found := re.fullmatch(r"0[fd]([0-9A-F]+)", operand):
            return f"(Register){{.u64 = 0x{found[1]}}}.{c_type(kind)}"
        if re.match(r"-?\d", operand):
            value = f"(({c_type(kind)}){operand.rstrip('U')}ull)"
        else:
            value = f"{self.register(operand)}.{c_type(kind)}"
        return f"from_{kind}({value})" if kind in HALVES else value

    def put(self, operand: str, kind: str, value: str) -> str:
        """An integer fills its whole register, which may be wider than its type."""
        if operand == "_":
            return ""
        if kind in ("f32", "f64"):
            return f"{self.register(operand)}.{kind} = {value};"
        cast = f"to_{kind}" if kind in HALVES else f"({c_type(kind)})"
        return f"{self.register(operand)}.u64 = {cast}({value});"

    def address(self, operand: str, space: str | None) -> str:
        base, _, offset = operand.strip("[]").partition("+")
        kind = "u32" if space == "shared" else "u64"
        return f"({kind})({self.get(base.strip(), kind)} + {offset or 0})"

    def wait(self, state: str) -> str:
        self.waits += 1
        return f"t->state = {state}; t->resume = {self.waits}; return; resume{self.waits}:;"

    def together(self, name: str, inputs: list[str], outputs: list[str]) -> str:
        given = "".join(f"t->in[{i}] = {value};" for i, value in enumerate(inputs))
        taken = "".join(self.put(x, "u32", f"t->out[{i}]") for i, x in enumerate(outputs))
        return f"{given} t->together = warp_{name}; {self.wait('AT_WARP')} {taken}"


@dataclass
class Instruction:
    name: str
    words: list[str]
    kinds: list[str]
    operands: list[str]

    def among(self, *choices: str) -> str | None:
        return next((word for word in self.words if word in choices), None)


def parts(operand: str) -> list[str]:
    return [part.strip() for part in operand.strip("{}").split(",")]


def arithmetic(s: Scope, op: Instruction) -> str:
    (kind,), (target, *sources) = op.kinds, op.operands
    formulas = FORMULAS | (FLOAT_FORMULAS if "f" in kind else {})
    formula = next((f for w in op.words if (f := formulas.get(f"{op.name}.{w}"))), None)
    formula = formula or formulas[op.name]
    if op.among("sat", "cc", "clamp", "relu"):
        raise KeyError(op.name)
    if kind.endswith("x2"):
        halves = [
            formula.format(*(f"from_{kind[:-2]}({s.get(x, 'u32')} >> {shift})" for x in sources))
            for shift in (0, 16)
        ]
        return s.put(
            target, "u32", "to_{0}({1}) | (u32)to_{0}({2}) << 16".format(kind[:-2], *halves)
        )
    wide = f"{'s' if kind[0] == 's' else 'u'}{2 * bits(kind)}"
    others = {
        "shl": {1: "u32"},
        "shr": {1: "u32"},
        "selp": {2: "pred"},
        "bfe": {1: "u32", 2: "u32"},
    }
    others |= {"bfi": {2: "u32", 3: "u32"}, "mad": {2: wide} if op.among("wide") else {}}
    formula = re.sub(r"\bT\b", c_type(kind), formula).replace("BITS", str(bits(kind)))
    formula = formula.replace("WIDE", {"s128": "__int128", "u128": "__uint128_t"}.get(wide, wide))
    values = (s.get(x, others.get(op.name, {}).get(i, kind)) for i, x in enumerate(sources))
    return s.put(target, wide if op.among("wide") else kind, formula.format(*values))


def move(s: Scope, op: Instruction) -> str:
    (kind,), (targets, sources) = op.kinds, map(parts, op.operands)
    width = bits(kind) // max(len(targets), len(sources))
    if width == bits(kind):
        return s.put(targets[0], c_type(kind), s.get(sources[0], c_type(kind)))
    whole = " | ".join(
        f"(u64){s.get(x, f'u{bits(kind) // len(sources)}')} << {i * width}"
        for i, x in enumerate(sources)
    )
    size = f"u{bits(kind) // len(targets)}"
    pieces = "".join(s.put(x, size, f"whole >> {i * width}") for i, x in enumerate(targets))
    return f"u64 whole = {whole}; {pieces}"


def compare(s: Scope, op: Instruction) -> str:
    (kind,), test, (target, left, right, *rest) = op.kinds, op.words[0], op.operands
    a, b = s.get(left, kind), s.get(right, kind)
    unordered = f"({a} != {a} || {b} != {b})" if "f" in kind else "0"
    if test in ("nan", "num"):
        holds = unordered if test == "nan" else f"!{unordered}"
    else:
        joint = f"{unordered} ||" if len(test) == 3 else f"!{unordered} &&"
        holds = f"({joint} {a} {COMPARISONS[test[:2]]} {b})"
    if rest:
        holds = FORMULAS[op.words[1]].format(holds, s.get(rest[0], "pred"))
    return s.put(target, "pred", holds)


def convert(s: Scope, op: Instruction) -> str:
    (to, kind), (target, *sources) = op.kinds, op.operands
    value = s.get(sources[0], kind)
    if to.endswith("x2"):
        low = s.get(sources[1], kind)
        return s.put(target, "u32", f"(u32)to_{to[:-2]}({value}) << 16 | to_{to[:-2]}({low})")
    if rounding := op.among(*ROUNDINGS):
        value = f"{ROUNDINGS[rounding]}({value})"
    if op.among("sat"):
        value = f"fmin(fmax({value}, 0), 1)"
    if "f" in kind and "f" not in to:
        least = -(2 ** (bits(to) - 1)) if to[0] == "s" else 0
        value = (
            f"isnan({value}) ? 0 : fminl(fmaxl({value}, {least}.L), {least + 2 ** bits(to) - 1}.L)"
        )
    return s.put(target, to, value)


def convert_address(s: Scope, op: Instruction) -> str:
    """Only shared memory has addresses of its own."""
    shift = f" {'-' if op.among('to') else '+'} (u64)shared_memory" if op.among("shared") else ""
    return s.put(op.operands[0], "u64", s.get(op.operands[1], "u64") + shift)


def access(s: Scope, op: Instruction) -> str:
    kind, writes = c_type(op.kinds[0]), op.name == "st"
    place, values = op.operands[not writes], parts(op.operands[writes])
    space = op.among("global", "shared")
    size = len(values) * bits(kind) // 8
    pointer = f"in_{space or 'generic'}(t, {s.address(place, space)}, {size}, {writes:d})"
    if op.among("param"):
        pointer = s.address(place, None)
    each = (
        f"at[{i}] = {s.get(x, kind)};" if writes else s.put(x, kind, f"at[{i}]")
        for i, x in enumerate(values)
    )
    return f"register {kind}* at = {pointer}; {''.join(each)}"


def atomic(s: Scope, op: Instruction) -> str:
    """Threads take turns, so every access is atomic."""
    (kind,), (*target, place, operand) = op.kinds, op.operands
    space, formula = op.among("global", "shared"), FORMULAS[op.among("add", "min", "max") or ""]
    pointer = f"in_{space or 'generic'}(t, {s.address(place, space)}, {bits(kind) // 8}, 0)"
    new, old = (
        formula.format("old", s.get(operand, kind)),
        "".join(s.put(x, kind, "old") for x in target),
    )
    return f"{c_type(kind)}* at = {pointer}, old = *at; *at = {new}; {old}"


def copy(s: Scope, op: Instruction) -> str:
    if op.among("commit_group"):
        return "t->copy_group++;"
    if op.among("wait_group"):
        return f"copy_wait(t, {op.operands[0]});"
    to, source, size = op.operands
    return f"copy_async(t, {s.address(to, 'shared')}, {s.address(source, None)}, {size});"


def shuffle(s: Scope, op: Instruction) -> str:
    mode = ["up", "down", "bfly", "idx"].index(op.words[1])
    inputs = [str(mode), *(s.get(x, "u32") for x in op.operands[1:4])]
    return s.together("shfl", inputs, op.operands[0].split("|"))


def vote(s: Scope, op: Instruction) -> str:
    target, is_all = op.operands[0], bool(op.among("all"))
    cast = s.together("ballot", ["!" * is_all + s.get(op.operands[1], "pred")], [target])
    result = s.put(target, "pred", ("!" if is_all else "!!") + "t->out[0]")
    return cast if op.among("ballot") else cast + result


def load_matrix(s: Scope, op: Instruction) -> str:
    targets, is_transposed = parts(op.operands[0]), bool(op.among("trans"))
    inputs = [s.address(op.operands[1], "shared"), str(len(targets)), f"{is_transposed:d}"]
    return s.together("ldmatrix", inputs, targets)


def multiply(s: Scope, op: Instruction) -> str:
    name = {"m16n8k16.row.col.f32.bf16.bf16.f32": "mma_bf16"}[".".join(op.words[2:])]
    inputs = [s.get(x, "u32") for operand in op.operands[1:] for x in parts(operand)]
    return s.together(name, inputs, parts(op.operands[0]))


def barrier(s: Scope, op: Instruction) -> str:
    return s.together("sync", [], []) if op.among("warp") else s.wait("AT_BARRIER")


SPECIAL: dict[str, Callable[[Scope, Instruction], str]] = {
    "mov": move,
    "setp": compare,
    "cvt": convert,
    "cvta": convert_address,
    "ld": access,
    "st": access,
    "atom": atomic,
    "red": atomic,
    "cp": copy,
    "shfl": shuffle,
    "vote": vote,
    "ldmatrix": load_matrix,
    "mma": multiply,
    "bar": barrier,
    "barrier": barrier,
    "bra": lambda _, op: f"goto {op.operands[0]};",
    "ret": lambda _, op: "t->state = EXITED; return;",
    "trap": lambda _, op: 'trap("a trap");',
}


def translate(statement: str, scope: Scope) -> str:
    guard, opcode, rest = re.findall(r"(?:@(\S+) )?([\w.:]+) ?(.*)", statement)[0]
    name, *words = opcode.split(".")
    operands = [x.strip() for x in re.findall(r"\s*(\{.*?\}|[^,]+)", rest)]
    instruction = Instruction(name, words, list(filter(TYPE.fullmatch, words)), operands)
    try:
        code = SPECIAL.get(name, arithmetic)(scope, instruction)
    except (KeyError, ValueError):
        raise SystemExit(f"stand-in: `{statement}` is not translated; add it") from None
    return f"if ({scope.get(guard, 'pred')}) {{ {code} }}" if guard else f"{{ {code} }}"
