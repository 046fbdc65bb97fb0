//! Reads that the API and the pages share.

use super::problem::{Problem, Result};
use crate::model::mask::OwnKeys;
use crate::model::request_data::Object;
use crate::model::{JobId, RequestId};
use crate::store::{JobRef, JobView, Paged, RequestHistory, Store, StoredRecord};

/// Finds a job by the id in a URL's path, or fails with a 404.
pub fn find_job(store: &mut Store, id: &str) -> Result<JobView> {
    let missing = || Problem::missing(format!("there is no job {id}; it may have been pruned"));
    let number = id.parse().map_err(|_| missing())?;
    let job = store.find_job(&JobRef::Id(JobId(number)))?.ok_or_else(missing)?;
    Ok(store.job(job)?)
}

/// Finds one of a job's requests by the id in a URL's path, or fails with a 404.
pub fn find_request(store: &mut Store, job: &JobView, id: &str) -> Result<RequestHistory> {
    let missing = || Problem::missing(format!("job {} has no request {id}", job.id));
    let number = id.parse().map_err(|_| missing())?;
    store.request_history(job.id, RequestId(number))?.ok_or_else(missing)
}

/// Gives a record as an export would, but with the keys of the job's own start URLs masked.
pub fn masked_record(record: &StoredRecord, own_keys: &OwnKeys) -> Result<Object> {
    let mut record = crate::export::as_object(record).map_err(Problem::bug)?;
    for value in record.values_mut() {
        own_keys.mask_json(value);
    }
    Ok(record)
}

/// Converts records to the form that an export gives them.
pub fn exported_records(records: Paged<StoredRecord>) -> Result<Paged<Object>> {
    records.try_map(|record| crate::export::as_object(&record)).map_err(Problem::bug)
}
