"""Generate C++ that simulates several instances of a block at once, one in each vector lane.

``frontend`` reads Amaranth's netlist into a ``circuit``. ``lowering`` and ``storage`` turn that
into a ``graph`` of 32-bit operations, ``optimizer``, ``row_writes`` and ``scheduler`` order it, and
``emitter`` prints it. ``generator`` runs them all.
"""
