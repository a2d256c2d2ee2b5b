# kubectl create secret generic landfall --from-literal=operator-password=...
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - landfall.yaml
  # Needs KEDA. Without it, drop this line and use `kubectl scale`.
  - autoscaling.yaml
# The map's name holds its checksum, so a changed pipeline rolls the pods.
configMapGenerator:
  - name: landfall
    files: [pipeline.toml]
images:
  # Build docker/Dockerfile, and name your copy here.
  - name: landfall
    newName: registry.example.com/landfall
    newTag: 0.2.0
