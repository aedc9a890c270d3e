"""One public call for each command. These join the parts and hold no algorithm."""
