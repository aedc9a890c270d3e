"""CatBoost models for motes and gateways."""
