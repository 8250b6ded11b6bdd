# Set your image and your Kafka here, then: kubectl apply -k deploy/kubernetes
# Passwords go in a Secret named hccp, under the names of their variables, such as HCCP_SASL_PASSWORD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - topics.yaml
  - console.yaml
  # Leave this out if your plant writes samples itself.
  - ingest.yaml
  - members.yaml
images:
  - name: hccp-plant
    newName: registry.example.com/hccp-plant
    newTag: "1"
configMapGenerator:
  - name: hccp
    literals:
      - HCCP_BOOTSTRAP_SERVERS=kafka:9092
      - HCCP_PREFIX=hccp
      - HCCP_EPSILON=0.05
      - HCCP_CONSOLE_URL=https://hccp.example.com
  - name: hccp-ingest
    literals:
      - HCCP_TOPIC=plant.readings
  # The console's client secret goes in a Secret named hccp-console, as HCCP_OIDC_CLIENT_SECRET.
  - name: hccp-console
    literals:
      - HCCP_URL=https://hccp.example.com
      - HCCP_OIDC_ISSUER=https://login.example.com
      - HCCP_OIDC_CLIENT_ID=hccp
      - HCCP_OPERATORS=hccp-operators
