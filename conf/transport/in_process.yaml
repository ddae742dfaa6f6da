_target_: byzlab.protocol.transport.InProcess
