"""Each unit's tail far beyond any sample: by rules, closed forms, rays and chains."""
