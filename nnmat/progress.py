"""Steps of long work, told to Python's logging under the name nnmat. The command line shows them."""

import logging

step = logging.getLogger("nnmat").info
note = logging.getLogger("nnmat").warning
