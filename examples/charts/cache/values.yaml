image: memcached:1.6
port: 11211
megabytes: 64
