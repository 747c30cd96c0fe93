# kubectl apply -k deploy. This file is above kubernetes/ because Kustomize reads
# nothing outside its own folder, and redis.conf is shared with Compose.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: leasefence
resources:
  - kubernetes/namespace.yaml
  - kubernetes/leasefence.yaml
  - kubernetes/redis.yaml
configMapGenerator:
  - name: redis
    files: [redis.conf]
images:
  # Name the image that you built from the Dockerfile and pushed.
  - name: leasefence
    newName: leasefence
    newTag: local
