"""The AXI4 and AXI4-Lite signatures, from the master's side, with the standard's signal names."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

DATA_BITS = 128
OKAY, SLVERR = 0b00, 0b10
INCR = 0b01
PAGE_BITS = 12
"""No burst may cross a boundary of ``1 << PAGE_BITS`` bytes."""


def _make_signature(**channels: dict[str, int]) -> wiring.Signature:
    """Return the signature of ``channels``, each with its given field widths and a handshake."""
    members: dict[str, wiring.Member] = {}
    for channel, fields in channels.items():
        forward, reverse = (In, Out) if channel in ("b", "r") else (Out, In)
        members |= {channel + name: forward(bits) for name, bits in {**fields, "valid": 1}.items()}
        members[f"{channel}ready"] = reverse(1)
    return wiring.Signature(members)


def make_axi_lite_signature(address_bits: int) -> wiring.Signature:
    """Return the signature of a 32-bit AXI4-Lite bus with ``address_bits`` address bits."""
    address = {"addr": address_bits, "prot": 3}
    return _make_signature(
        aw=address, w={"data": 32, "strb": 4}, b={"resp": 2}, ar=address, r={"data": 32, "resp": 2}
    )


_BURST = {"id": 1, "addr": 32, "len": 8, "size": 3, "burst": 2, "lock": 1, "cache": 4, "prot": 3}
AXI = _make_signature(
    aw=_BURST,
    w={"data": DATA_BITS, "strb": DATA_BITS // 8, "last": 1},
    b={"id": 1, "resp": 2},
    ar=_BURST,
    r={"id": 1, "data": DATA_BITS, "resp": 2, "last": 1},
)
