"""Try larger and smaller values of the noise that no statistic of the readings shows."""

from collections.abc import Iterator

from kf_fusion.config import Config, to_parameters
from kf_fusion.config.loading import spec_of
from kf_fusion.fusion.sensors import imu, orientation
from kf_fusion.offline.config_lines import rounded
from kf_fusion.offline.tune.noise import noise_names, usual_noise
from kf_fusion.offline.tune.study import Changes, Proposal, Study, changed

# Factors on the starting value. The steps are wide because the score is flat near its best.
CORRELATION = (1 / 3, 3.0, 9.0)
SLIP = (0.25, 4.0)
HEADING = (0.2, 5.0, 25.0)
DRIFT = (10.0,)
NOISIER = (1.5, 2.5)
CLEANER = (0.7, 0.45, 0.25)  # only the truth can show that fixes are better than they say
COMPASS = (10.0,)

CLEAR = 1.5  # standard errors, on the part that is fitted; validation asks for more
LEAST_GAIN = 0.02  # nats a measurement


def search_noise(study: Study, config: Config) -> Iterator[Proposal]:
    """Propose each setting's best value, the most promising setting first."""
    if not (study.fixes or study.has_truth):
        return
    options = [(setting, c) for setting, group in enumerate(_options(study, config)) for c in group]
    configs = [config, *(changed(config, changes) for _, changes in options)]
    before, *results = study.run(configs, outages=True)
    best: dict[int, tuple[float, Changes]] = {}
    for (setting, changes), after in zip(options, results, strict=True):
        gain = study.gain(before, after, held_out=False)
        surely = gain.mean - CLEAR * gain.error
        if gain.mean > LEAST_GAIN and surely > best.get(setting, (0.0,))[0]:
            best[setting] = surely, changes
    reason = f"predicts {'the truth' if study.has_truth else 'the fixes'} better"
    for _, changes in sorted(best.values(), key=lambda found: -found[0]):
        yield Proposal(changes, dict.fromkeys(changes, reason), must_gain=True)


def _options(study: Study, config: Config) -> Iterator[list[Changes]]:
    parameters, readings = to_parameters(config), study.readings(config)

    def scaled(names: list[str], factors: tuple[float, ...], start: float | None) -> list[Changes]:
        low, high = spec_of(names[0]).bounds
        values = [rounded(start * factor) for factor in factors] if start else []
        return [dict.fromkeys(names, value) for value in values if low <= value <= high]

    settings: dict[str, tuple[float, ...]] = {
        "process_noise.slip": SLIP,
        "process_noise.heading": HEADING,
    }
    for index, channel in enumerate(study.plan.channels):
        if index in study.fixes:
            settings[f"sensors.{channel.sensor}.correlation_time"] = CORRELATION
            factors: tuple[float, ...] = NOISIER + CLEANER if study.has_truth else NOISIER
            yield scaled(noise_names(config, channel), factors, usual_noise(readings, index, 0))
        elif channel.part.model == orientation.RELATIVE_YAW:
            yield scaled(noise_names(config, channel), COMPASS, usual_noise(readings, index, 2))
        elif channel.part.model == imu.GYRO:
            settings["process_noise.gyro_bias"] = DRIFT
    for name, steps in settings.items():
        yield scaled([name], steps, parameters[name])
