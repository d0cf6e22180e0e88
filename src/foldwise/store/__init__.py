"""The SQLite file that keeps a search's scores, and the fingerprints that they are filed under."""

from foldwise.store.database import StoreError
from foldwise.store.fingerprint import Fingerprint, Fingerprinter, fingerprint
from foldwise.store.store import Store, StoredBatch

__all__ = ["Fingerprint", "Fingerprinter", "Store", "StoreError", "StoredBatch", "fingerprint"]
