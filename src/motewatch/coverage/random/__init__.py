"""Fields that are scattered at random: deployments, trials, and the simulations, plans and sweeps made of them."""
