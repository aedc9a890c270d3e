"""What every other part needs: tables, errors, seeds, workers and safe writes."""
