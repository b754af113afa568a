load_from:
  - python_module:
      module_name: tokenize_pipeline.definitions
      location_name: tokenize_pipeline
