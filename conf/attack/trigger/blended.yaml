_target_: byzlab.attacks.backdoors.blended.Blended
amplitude: 0.2 # the pattern's root mean square, with pixels from 0 to 1
directions: 10 # the principal directions that it is made of
floor: 0.45 # their least variance, as a share of a pixel's
