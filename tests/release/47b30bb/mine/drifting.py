from byzlab import Aggregator


class Drifting(Aggregator):
    def aggregate(self, updates, context):
        median = updates.deltas.median(dim=0).values
        self.state["step"] = 0.5 * self.state.get("step", 0) + median
        return self.state["step"]
