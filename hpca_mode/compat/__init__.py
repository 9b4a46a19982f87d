"""What keeps earlier releases working: their setting keys, editions, stored settings and tensor names."""
