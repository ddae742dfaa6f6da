_target_: byzlab.data.digits.digits
