"""Why a group believed what it did: patching a recorded trial, and attributing its result to agents."""
