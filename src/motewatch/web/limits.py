"""What one request may ask for. The command line's own limits are far higher."""

BODY_BYTES = 32 * 2**20
SENSORS = 50_000
ROWS = 100_000
COLUMNS = 100
BARRIERS = 500
TRIALS = 100_000
CONFIDENCE = 0.999
REPAIR_WORK = 2_000_000  # barriers x (sensors + those that whole new chains would take)
SECONDS = 20  # for random trials
WAITING = 64  # requests in a queue
