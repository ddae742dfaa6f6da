_target_: byzlab.algorithms.scaffold.Scaffold
