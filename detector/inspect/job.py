"""Samples the source, guesses the settings, and tries them on the sample."""

from detector.config import Config
from detector.decode.decoder import Decoder
from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.inspect import advice, audit, clock, files, guess, joining, report, rules
from detector.inspect.drivers import find_drivers
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile
from detector.inspect.source import Source
from detector.sources.quiet import quietly

COMPILED_FROM = 20_000
"""Records. Fewer are read one by one in less time than the scanner takes to load."""


def inspect_source(config: Config, count: int | None) -> str:
    """A config for the source, with the findings as comments."""
    source = Source(config, count)
    proposal = Proposal(source.config.inputs)

    def tried(inputs: InputSettings) -> Profile:
        return _decoded(source, inputs)

    guess.guess_format(proposal, source.sample(proposal.inputs)[0])
    guess.keep_conventions(proposal, source.conventions(proposal.inputs))
    seen = guess.guess_roles(proposal, source)
    warnings = clock.check_zone(proposal, source, seen)
    if len(source.paths) > 1 and not proposal.inputs.key_by_file:
        warnings += files.compare(proposal, source, tried(proposal.but(key_by_file=True)))
    profile = joining.propose(proposal, tried)
    if not profile.sensors:
        why = profile.rejects[0].reason if profile.rejects else "no field holds a number"
        raise DetectorError(f"no record in the sample is usable: {why}")
    sample = source.sample(proposal.inputs)
    if len(unsure := [reject for reject in profile.rejects if reject.cause == "ambiguous"]) > len(profile.times):
        raise DetectorError(f"most records in the sample need a setting that only you can give: {unsure[0].reason}")
    sentinels, angles = rules.find_sentinels(profile, config.model), rules.find_angles(profile, config.model)
    warnings += advice.advise(proposal, profile) + audit.findings(profile, sample, proposal.inputs, source.is_whole)
    drivers = find_drivers(profile, proposal.inputs, {each.sensor: each.values for each in sentinels})
    findings = report.Findings(sample, source.is_whole, profile, seen, warnings, sentinels, angles, drivers)
    return report.write(source.config, proposal, findings)


def _decoded(source: Source, inputs: InputSettings) -> Profile:
    sample, model = source.sample(inputs), source.config.model
    by_column = sum(len(messages.offsets) for messages in sample) >= COMPILED_FROM
    decoder = Decoder(inputs, model.max_sensors, model.max_keys, by_column=by_column)
    with quietly():  # the report lists the fields in full, and `run` will warn of what is amiss with the settings
        return Profile.of([*map(decoder.decode, sample), decoder.finish()], [*(each.source for each in sample), None])
