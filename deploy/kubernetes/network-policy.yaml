# Whoever reaches the scheduler or a worker can run code on it, so only the job's own pods and the
# operator may. This takes effect only where the cluster's network plug-in enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dspur
spec:
  podSelector: &pods
    matchLabels: {dask.org/cluster-name: dspur}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: *pods
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
      ports:
        - {port: 8786, protocol: TCP}
        - {port: 8787, protocol: TCP}
