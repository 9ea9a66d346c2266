//! Task specs and manifests: the files in which a job declares its scope.
