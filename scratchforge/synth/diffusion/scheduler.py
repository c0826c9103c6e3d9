"""The noise schedule. A model's model_index.json stores the names of this module and its class."""

from typing import Literal

import torch
from diffusers import DDPMScheduler, SchedulerMixin
from diffusers.configuration_utils import register_to_config
from diffusers.schedulers.scheduling_ddpm import DDPMSchedulerOutput

from scratchforge.synth.diffusion.ancestral import MID_GREY

# `DDPMPipeline.from_pretrained` looks up SchedulerMixin in this module to select the loading method.
__all__ = ["DenormalizingDDPMScheduler", "SchedulerMixin"]


class DenormalizingDDPMScheduler(DDPMScheduler):
    """A `DDPMScheduler` whose last step converts the sample to the range from −1 (black) to 1 (white).

    The network works on (intensity − `offset`) / `scale`, which has unit variance. `DDPMPipeline` clips its result to
    [−1, 1], so without the conversion it would clip at one standard deviation.
    """

    @register_to_config
    def __init__(
        self,
        offset: float = MID_GREY,
        scale: float = MID_GREY,
        num_train_timesteps: int = 1000,
        beta_schedule: Literal["squaredcos_cap_v2"] = "squaredcos_cap_v2",
        prediction_type: Literal["v_prediction"] = "v_prediction",
        clip_sample: bool = False,
        timestep_spacing: Literal["linspace", "leading", "trailing"] = "leading",
    ) -> None:
        super().__init__(
            num_train_timesteps=num_train_timesteps,
            beta_schedule=beta_schedule,
            prediction_type=prediction_type,
            clip_sample=clip_sample,
            timestep_spacing=timestep_spacing,
        )

    def step(
        self,
        model_output: torch.Tensor,
        timestep: int,
        sample: torch.Tensor,
        generator: torch.Generator | None = None,
        return_dict: bool = True,
    ) -> DDPMSchedulerOutput | tuple[torch.Tensor, ...]:
        """Run `DDPMScheduler.step`, and convert `prev_sample` if `timestep` is the last one."""
        output = super().step(model_output, timestep, sample, generator)
        if self.previous_timestep(timestep) < 0:
            intensities = self.config.offset + self.config.scale * output.prev_sample
            output.prev_sample = intensities / MID_GREY - 1
        return output if return_dict else output.to_tuple()
