"""Where work comes from: RQ queues and Redis Streams, behind the one interface in `source`."""
