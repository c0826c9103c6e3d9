from types import SimpleNamespace

from scratchforge.workflows.studies.config import Arm
from scratchforge.workflows.studies.results import ArmResult, TrainingRun, format_finding, format_tier_comparison


def create_arm_result(name, true_positives, **arm_options):
    """Return a result in which each of four images has IoU `true_positives` / 100."""
    per_image = [{"hit": true_positives, "invented": 0, "missed": 100 - true_positives}] * 4
    run = TrainingRun(seed=0, model_directory=None, steps=1, seconds=1, scores=SimpleNamespace(per_image=per_image))
    return ArmResult(Arm(name=name, **arm_options), {}, [run])


def test_finding_compares_top_ranked_arm_with_second_and_baseline():
    results = [
        create_arm_result("real", 50),
        create_arm_result("a", 70, data=["x"]),
        create_arm_result("b", 70, data=["y"]),
    ]
    assert format_finding(results, is_simulated=False) == (
        "On the test photographs, “a” has the highest IoU, 0.700, "
        "not significantly different from “b” (+0.000, 95% interval +0.000 to +0.000), "
        "and significantly above “real” (+0.200, 95% interval +0.200 to +0.200)."
    )


def test_tier_comparison_orders_tiers_by_each_metric():
    results = [create_arm_result("a", 40, tier="high"), create_arm_result("b", 60, tier="low")]
    finishes = [
        {"tier": "high", "psnr": 30, "ssim": None, "texture_db": 5},
        {"tier": "low", "psnr": 20, "ssim": None, "texture_db": 1},
    ]
    assert format_tier_comparison(results, SimpleNamespace(finishes=finishes)) == (
        "By IoU the order is low, high. PSNR gives the order high, low. Texture distance gives the same order."
    )
