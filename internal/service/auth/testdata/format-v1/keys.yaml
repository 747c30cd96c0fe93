# Leasefence API keys. Remove an entry to withdraw its key.
version: 1
keys:
  - name: ci
    sha256: b06dfd75afca80b967caedc78745f85281d5ce59abc82f611005dd9b5fff8ea2
    role: agent
    namespaces: [billing]
    prefixes: [db/migrations]
