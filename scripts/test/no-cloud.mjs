/** Variables that keep TensorFlow and the clouds' libraries from a real metadata server or store. Nothing listens on port 9. */
export const NO_CLOUD = {
  NO_GCE_CHECK: 'true',
  AWS_EC2_METADATA_DISABLED: 'true',
  GCE_METADATA_HOST: '127.0.0.1:9',
  GCE_METADATA_IP: '127.0.0.1:9',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE: 'http://127.0.0.1:9',
  HF_ENDPOINT: 'http://127.0.0.1:9',
};
