apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: fenlei-redis
spec:
  secretTargetRef:
    - { parameter: address, name: fenlei-redis, key: address }
    - { parameter: password, name: fenlei-redis, key: password }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fenlei-worker
spec:
  scaleTargetRef: { name: fenlei-worker }
  minReplicaCount: 1 # Scheduled jobs, the recovery of leases and the backlog's metrics all need a worker.
  maxReplicaCount: 4
  triggers: # One worker for each 50,000 that wait.
    - type: redis
      metadata: { listName: "rq:queue:news", listLength: "50000" }
      authenticationRef: { name: fenlei-redis }
    - type: redis-streams # An entry is deleted with its result, so the length is the backlog.
      metadata: { stream: "fenlei:news", streamLength: "50000" }
      authenticationRef: { name: fenlei-redis }
