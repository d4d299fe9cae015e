"""The `[td]` settings, as the columns that many tables carry."""

import pyarrow as pa

TD_COLUMNS = [
    ("learning_rate", pa.float64()),
    ("decay", pa.float64()),  # update n, from 1, has the rate learning_rate x n^-decay
    ("batch_size", pa.int64()),
    ("discount", pa.float64()),
    ("episode_length", pa.int64()),
    ("updates", pa.int64()),
]
