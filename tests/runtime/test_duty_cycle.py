"""A daemon's duty cycle, over its life and over the last twenty minutes."""

from condorlet.runtime.daemon.duty_cycle import DutyCycle


def test_a_busy_spell_leaves_the_recent_share_and_stays_in_the_whole():
    busy = 5.0
    duty = DutyCycle(lambda: busy)
    assert not duty.measure(100)
    busy += 300
    assert not duty.measure(101) and duty.measure(700)
    assert list(duty.attributes.values()) == [0.5, 0.5]
    for now in range(710, 3110, 10):
        duty.measure(now)
    assert duty.attributes == {"DaemonCoreDutyCycle": 0.1, "RecentDaemonCoreDutyCycle": 0.0}
