"""The compiler's messages suggest code in C++. This gives them Python's spelling."""

import re

_SCOPES = (
    "BoundaryConditions|CopyEngine|DeviceAPI|Func|Linker|LoopAlignStrategy|LoopLevel|MatmulPrecision|MemoryType|"
    "NameMangling|Partition|Pipeline|Placement|PlacementStrategy|Purity|RDom|Schedule|TailStrategy|Var"
)
_REPLACEMENTS = [
    (r"\bDeviceAPI::None\b", "DeviceAPI.None_"),
    (rf"\b({_SCOPES})::(?=\w)", r"\1."),
    (r"\bTarget::(?=[A-Z])", "TargetFeature."),
    (r"\bcast<int>\(", "i32("),
    (r"\bcast<float>\(", "f32("),
    (r"\breinterpret<uint64_t>\(\)", "reinterpret(UInt(64), ...)"),
    (r"\b(in|async)\(", r"\1_("),
    (r"\(Expr\(\)\)", "(None)"),
    (r"\b(atomic|set_device_dirty)\((true|false)\)", lambda found: f"{found[1]}({found[2].title()})"),
    (r"\bRDom r\(0, 10\)", "RDom([(0, 10)])"),
]


def in_python(message: str) -> str:
    for pattern, replacement in _REPLACEMENTS:
        message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
    return message
