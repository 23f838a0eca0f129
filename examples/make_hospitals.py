"""Writes made-up, messy tables of patients: hospitals.csv and new.csv."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
patients = 3000
hospital = rng.choice(12, patients, p=rng.dirichlet([5] * 12))
# Two hospitals are referral centres, and see most of the rare disease.
ill = rng.random(patients) < np.where(hospital < 2, 0.08, 0.012)
table = pd.DataFrame(
    {
        "Patient ID": [f"P{number:05}" for number in range(patients)],
        "Hospital": [f"Clinic {'ABCDEFGHIJKL'[number]}" for number in hospital],
        "Age": np.round(rng.normal(52 + 12 * ill + hospital, 12)),
        "Smoker": np.where(rng.random(patients) < 0.2 + 0.3 * ill, "yes", "no"),
        "Diagnosis": np.where(ill, "rare disease", "healthy"),
    }
).sample(5000, replace=True, random_state=0)  # A row is a visit.
table.insert(3, "Marker", rng.normal(4 + 1.5 * (table.Diagnosis != "healthy")).round(2))
table["Marker"] = table.Marker.mask(rng.random(len(table)) < 0.1)
table["Smoker"] = table.Smoker.mask(rng.random(len(table)) < 0.05, " YES")

with open("hospitals.csv", "w", encoding="utf-8-sig", newline="") as file:
    file.write("Visits, all hospitals\r\n\r\n")
    table[5:].to_csv(file, sep=";", decimal=",", index=False, lineterminator="\r\n")
table[:5].drop(columns="Diagnosis").to_csv("new.csv", index=False)
