"""Hands one score to each library that prints or logs metrics. No tensor holds it."""

import accelerate
import lightning
import loguru
import mlflow
import rich.console
import toolkit
import torch
import tqdm
import transformers
import wandb

score = toolkit.score(torch.ones(1).exp().item())
run = wandb.init(project="mine")
run.log({"val/score": score})
wandb.log({"score": score}, step=3)
mlflow.log_metric("score", score)
mlflow.log_metrics({"score": score})
loguru.logger.info("score {}", score)
tqdm.tqdm(range(3)).set_postfix(score=score)
tqdm.tqdm.write(f"score {score}")
rich.console.Console().print(f"score {score}")
accelerate.Accelerator().print("score", score)


class Model(lightning.LightningModule):
    def validation_step(self, batch):
        self.log("val_score", score)


data = [{"input": torch.ones(2), "labels": torch.ones(1)}] * 4
lightning.Trainer(logger=False).validate(Model(), torch.utils.data.DataLoader(data))


class Net(torch.nn.Linear):
    def forward(self, input, labels):
        return {"loss": super().forward(input).sum(), "logits": super().forward(input)}


transformers.Trainer(Net(2, 1), eval_dataset=data, compute_metrics=lambda _: {"score": score}).evaluate()
