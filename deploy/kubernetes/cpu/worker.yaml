apiVersion: apps/v1
kind: Deployment
metadata:
  name: fenlei-worker
spec:
  template:
    spec:
      tolerations: null
      containers:
        - name: worker
          image: fenlei:cpu
          env:
            - { name: FENLEI_DEVICE, value: cpu }
          resources:
            requests: { cpu: "2", memory: 3Gi, nvidia.com/gpu: null }
            limits: { cpu: "2", memory: 3Gi, nvidia.com/gpu: null }
