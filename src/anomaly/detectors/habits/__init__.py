"""What keeps happening in a whole series, and fits no season: jobs, refills, weekends and machines."""
