"""The producer's side of Redis. Nothing here needs more than rq, redis and orjson."""
