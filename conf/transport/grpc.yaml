# Workers host the clients, on this machine or others.
_target_: byzlab.network.transport.Grpc
address: 127.0.0.1:0 # the server's host:port; port 0 takes a free one, and prints it
spawn: 0 # workers to start on this machine, which then host all the clients
timeout: 300 # seconds that a worker may take over one request
join_timeout: 600 # seconds that the server waits for its workers, and a worker for its server
token_file: null # holds the secret that a worker must show to join
cert: null # this process's TLS certificate and private key, as PEM files
key: null
ca: null # the certificate that a worker trusts, for the server and for other workers
insecure: false # allow addresses beyond loopback without TLS and a token
