from beam_tensor.storage.beam_store import BeamStore
from beam_tensor.storage.stores import store_for

__all__ = ["BeamStore", "store_for"]
