"""Tells a lack of memory, and a fault that spoils the whole process, from an ordinary error in a trial."""

import re

# PyTorch gives a type only to its own GPU allocator's failure. cuBLAS and cuDNN fail to start, or find no
# algorithm, when they get no memory for it.
_NO_MEMORY = re.compile(
    r"out of memory|can't allocate memory|CU(BLAS|DNN)_STATUS_(\w*ALLOC\w*_FAILED|NOT_INITIALIZED)"
    r"|Unable to find a valid cuDNN algorithm|unable to find an engine"
)
_DEVICE = re.compile(r"CUDA( driver)? error|cuDNN error|CU(BLAS|DNN)_STATUS_")


def is_out_of_memory(error: Exception) -> bool:
    by_text = isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(by_text)


def spoils_the_process(error: Exception) -> bool:
    """After an error from CUDA or its libraries, later calls in the same process may fail too."""
    return isinstance(error, RuntimeError) and bool(_DEVICE.search(str(error)))
