"""The edition of the library, which rises when a result's dtype or an attribute's meaning changes.

A stored op imports the library by name, and its host's graph has fixed the dtypes of its results.
So it is stored with its edition, and the compiler gives `EDITION` that value for it. The present
one is also `kLibraryEdition`, in `src/hosts/description.h`.
"""

EDITION = 2
